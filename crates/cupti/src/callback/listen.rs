//! Getting callbacks for a part of this crate, without taking the subscription from its user.
//!
//! A process has one subscription. So listeners share the user's while there is one, and otherwise
//! have one of their own, which they give up as soon as the user subscribes.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::callback::dispatch::internal::Listener;
use crate::callback::subscription::Subscription;
use crate::ffi::fork;
use crate::{Cupti, Result, SubscribeOptions, Subscriber};

/// A library's listeners, and where their callbacks come from.
#[derive(Default)]
struct Listeners {
    routes: Mutex<Routes>,
    own: Mutex<Option<Subscriber>>,
}

#[derive(Default)]
struct Routes {
    listeners: Vec<Arc<Listener>>,
    /// Every subscription that this crate holds. The first serves the listeners.
    hosts: Vec<Arc<Subscription>>,
}

/// While this lives, a listener gets its callbacks, unless another tool holds the subscription.
pub(crate) struct Listening(Cupti, Arc<Listener>);

impl Cupti {
    pub(crate) fn listen(&self, listener: Listener) -> Listening {
        let listener = Arc::new(listener);
        self.reroute(|routes| routes.listeners.push(listener.clone()));
        self.subscribe_for_listeners();
        Listening(self.clone(), listener)
    }

    pub(crate) fn add_host(&self, host: &Arc<Subscription>) {
        self.reroute(|routes| routes.hosts.push(host.clone()));
    }

    /// After this, only its owner uses `host`.
    pub(crate) fn remove_host(&self, host: &Arc<Subscription>) {
        self.reroute(|routes| {
            routes.hosts.retain(|other| !Arc::ptr_eq(other, host));
            host.set_listeners(&[]);
        });
    }

    /// How many this crate holds.
    pub(crate) fn subscriptions(&self) -> usize {
        self.listeners().routes.lock().hosts.len()
    }

    pub(crate) fn needs_plain_subscription(&self) -> bool {
        let routes = self.listeners().routes.lock();
        routes.listeners.iter().any(|listener| listener.needs_plain)
    }

    /// Runs `subscribe` with the listeners' own subscription out of its way.
    pub(crate) fn make_room(
        &self,
        subscribe: impl FnOnce() -> Result<Subscriber>,
    ) -> Result<Subscriber> {
        let own = self.listeners().own.lock().take();
        // If it stays, `subscribe` says so.
        let _ = own.map(Subscriber::unsubscribe);
        subscribe().inspect_err(|_| self.subscribe_for_listeners())
    }

    /// Takes a subscription if the listeners have none, and gives it back if they are gone.
    pub(crate) fn subscribe_for_listeners(&self) {
        let Listeners { routes, own } = self.listeners();
        let mut own = own.lock();
        let (has_listeners, has_host) = {
            let routes = routes.lock();
            (!routes.listeners.is_empty(), !routes.hosts.is_empty())
        };
        if !has_listeners {
            let _ = own.take().map(Subscriber::unsubscribe);
        } else if !has_host {
            let subscribe = |shares| {
                let options = SubscribeOptions::new().name("nvkit").allow_multiple(shares);
                self.subscribe_directly(&options, |_| {}).ok()
            };
            // Sharing shuts no other tool out.
            let shared = (!self.needs_plain_subscription()).then(|| subscribe(true));
            *own = shared.flatten().or_else(|| subscribe(false));
            own.iter_mut().for_each(|own| own.is_ours = true);
        }
    }

    fn listeners(&self) -> &Listeners {
        let new = || Box::<Listeners>::default() as _;
        let listeners = self.state().listeners.get_or_init(new).downcast_ref();
        listeners.expect("nothing else is put there")
    }

    fn reroute(&self, change: impl FnOnce(&mut Routes)) {
        let routes = &mut *self.listeners().routes.lock();
        change(routes);
        if let Some(host) = routes.hosts.first() {
            host.set_listeners(&routes.listeners);
        }
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let Self(cupti, own) = self;
        if !fork::is_child() {
            cupti.reroute(|routes| routes.listeners.retain(|other| !Arc::ptr_eq(other, own)));
            cupti.subscribe_for_listeners();
        }
    }
}
