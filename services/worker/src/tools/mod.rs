//! The agent's tools. What is offered depends only on the launch policy and the settings, so that every kind of run shares
//! one prefix; what may run is decided when a call is dispatched.
//!
//! A built-in tool is one module, with its name, schema, policy and handler, and one entry in [`BUILT_IN`].

mod arguments;
mod calls;
mod errands;
mod memory;
mod outcome;
mod outside;
mod session_search;
mod skill_manage;
mod skill_view;
mod toolbox;
mod workspace;

use std::sync::LazyLock;

pub use self::errands::ERRAND_TOOLS;
pub(crate) use self::{
    calls::{Step, run_stored},
    outcome::Outcome,
    outside::OutsideTools,
    toolbox::{Tool, Toolbox, Use},
};
use crate::{
    model::{Definition, ModelOptions},
    setting::Setting,
};

/// In the order that a model is told of them.
static BUILT_IN: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    let always = [memory::tool(), session_search::tool(), skill_view::tool(), skill_manage::tool()];
    always.into_iter().chain(errands::tools()).chain(workspace::tools()).collect()
});

pub(crate) fn offered<'a>(
    setting: Setting<'a>,
    model: &'a ModelOptions,
) -> impl Iterator<Item = &'static Tool> + use<'a> {
    let Setting { policy, scope, .. } = setting;
    BUILT_IN.iter().filter(move |tool| {
        let name = &*tool.definition.name;
        model.tools
            && (tool.is_offered)(policy, name)
            && !(tool.needs_user && policy.parent.is_some())
            && (!ERRAND_TOOLS.contains(&name) || errands::is_wanted(name, scope, model))
    })
}

pub(crate) fn named(name: &str) -> Option<&'static Tool> {
    BUILT_IN.iter().find(|tool| tool.definition.name == name)
}

/// One to try a model with.
pub(crate) fn sample() -> &'static Definition {
    &BUILT_IN[0].definition
}
