//! Giving each key call, and each node of a graph, the Python stack that made it.

use std::sync::Arc;

use cupti::activity::{Tagger, Tags};
use cupti::{Event, Subscriber};

use super::functions::Functions;
use crate::link::Link;
use crate::protocol::StackId;
use crate::python::{Sampler, Stacks};

pub(super) struct Callers {
    stacks: Arc<Stacks>,
    tagger: Tagger<StackId>,
}

impl Callers {
    /// `None` if the process has no stacks that can be read.
    pub(super) fn new(link: &Arc<Link>) -> Option<(Arc<Self>, Tags<StackId>)> {
        let (stacks, (tagger, tags)) = (Stacks::new(link)?.into(), Tagger::new());
        Some((Arc::new(Self { stacks, tagger }), tags))
    }

    pub(super) fn start(
        &self,
        subscriber: &Subscriber,
        functions: &Functions,
    ) -> cupti::Result<Option<Sampler>> {
        subscriber.enable_tagging()?;
        functions.enable_key_driver_callbacks(subscriber);
        // With no thread, idle time still has the lines of the calls around it.
        Ok(Sampler::start(self.stacks.clone()).ok())
    }

    /// Returns the stack, if the event needed one.
    #[inline]
    pub(super) fn observe(&self, event: &Event<'_>) -> Option<StackId> {
        let mut stack = None;
        self.tagger.observe(event, || {
            stack = self.stacks.own();
            stack
        });
        stack
    }
}
