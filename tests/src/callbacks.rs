//! Observing CUPTI in the same way on the simulator and on a GPU.

use std::sync::mpsc;

use cupti::{CallbackId, Cupti, Domain, Event, Subscriber};

/// What `describe` makes of the events of `domains` during `run`, in order.
pub fn watch<T: Send + 'static>(
    cupti: &Cupti,
    domains: &[Domain],
    describe: impl Fn(Event<'_>) -> Option<T> + Send + Sync + 'static,
    run: impl FnOnce(),
) -> Vec<T> {
    let (sender, receiver) = mpsc::channel();
    let handler = move |event: Event<'_>| {
        // Reads every field that the decoder offers.
        assert!(!format!("{event:?}").is_empty());
        if let Some(description) = describe(event) {
            sender.send(description).unwrap();
        }
    };
    let subscriber = cupti.subscribe(handler).unwrap();
    for &domain in domains {
        subscriber.enable_domain(domain).unwrap();
    }
    run();
    subscriber.unsubscribe().unwrap();
    receiver.iter().collect()
}

/// The id of a resource or synchronise event, and the addresses of its context and stream.
pub fn handles(event: Event<'_>) -> (CallbackId, Option<usize>, Option<usize>) {
    let (context, stream) = match event {
        Event::Resource(resource) => (resource.context(), resource.stream()),
        Event::Synchronize(wait) => (wait.context(), wait.stream()),
        _ => panic!("{event:?}"),
    };
    (
        event.id(),
        context.map(|context| context.as_ptr().addr()),
        stream.map(|stream| stream.as_ptr().addr()),
    )
}

/// The enabled callbacks of all of `domains`.
pub fn enabled(subscriber: &Subscriber, domains: &[Domain]) -> Vec<CallbackId> {
    let of_domain = |&domain| subscriber.enabled_callbacks(domain).unwrap();
    domains.iter().flat_map(of_domain).collect()
}
