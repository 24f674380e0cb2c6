//! The agent's tools. What is offered depends only on the launch policy, so that every kind of run shares
//! one prefix; what may run is decided when a call is dispatched.
//!
//! A built-in tool is one module, with its name, schema, policy and handler, and one entry in [`BUILT_IN`].

mod arguments;
mod calls;
mod memory;
mod outcome;
mod outside;
mod session_search;
mod skill_manage;
mod skill_view;
mod toolbox;
mod workspace;

use std::sync::LazyLock;

use afterword_proto::internal::v1::LaunchPolicy;

pub(crate) use self::{
    calls::run_stored,
    outcome::Outcome,
    outside::OutsideTools,
    toolbox::{Tool, Toolbox, Use},
};
use crate::model::{Definition, ModelOptions};

/// In the order that a model is told of them.
static BUILT_IN: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    let always = [memory::tool(), session_search::tool(), skill_view::tool(), skill_manage::tool()];
    always.into_iter().chain(workspace::tools()).collect()
});

pub(crate) fn offered<'a>(
    policy: &'a LaunchPolicy,
    model: &'a ModelOptions,
) -> impl Iterator<Item = &'static Tool> + use<'a> {
    BUILT_IN.iter().filter(|tool| model.tools && (tool.is_offered)(policy, &tool.definition.name))
}

pub(crate) fn named(name: &str) -> Option<&'static Tool> {
    BUILT_IN.iter().find(|tool| tool.definition.name == name)
}

/// One to try a model with.
pub(crate) fn sample() -> &'static Definition {
    &BUILT_IN[0].definition
}
