//! Running code inside CUDA's calls: the subscription, and the events that it brings.

pub(crate) mod api_call;
mod attach;
mod detach;
pub(crate) mod dispatch;
pub(crate) mod event;
pub(crate) mod finalizer;
pub(crate) mod id;
pub(crate) mod listen;
mod names;
pub mod parameters;
pub(crate) mod resource;
pub(crate) mod subscribe;
pub(crate) mod subscriber;
mod subscription;
pub(crate) mod teardown;
