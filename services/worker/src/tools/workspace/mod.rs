//! The tools of a workspace, and what they share: their policy, their questions to the user, and the way that a file is written.

mod edit_file;
mod read_file;
mod search_files;
mod shell;
mod write_file;

use afterword_kit::{Result, text::abridge};
use afterword_proto::{internal::v1::LaunchPolicy, v1::Approval};
use afterword_workspace::{Bounds, Entry, Error, Place, may_hold_secrets, text};

use super::{
    outcome::Outcome,
    toolbox::{Tool, Toolbox},
};
use crate::{mcp::ToolPolicy, workspace::Desk};

/// Of the diff in a result. The model knows what it wrote, so this is mostly for people.
const RESULT_DIFF_BYTES: usize = 3000;
/// A result may fill this share of the model's window, up to this many bytes.
const WINDOW_SHARE: usize = 5;
const MAX_RESULT_BYTES: usize = 48 << 10;

pub(super) fn tools() -> [Tool; 5] {
    [read_file::tool(), write_file::tool(), edit_file::tool(), search_files::tool(), shell::tool()]
        .map(|tool| Tool { is_offered, ..tool })
}

fn is_offered(policy: &LaunchPolicy, name: &str) -> bool {
    policy
        .workspace
        .as_ref()
        .is_some_and(|workspace| workspace.tools.iter().any(|tool| tool == name))
}

/// Why a call ends early.
enum Stop {
    /// The model is told, and goes on.
    Told(Box<Outcome>),
    Failed(afterword_kit::Error),
}

type Handled<T = Outcome> = Result<T, Stop>;

impl From<afterword_kit::Error> for Stop {
    fn from(error: afterword_kit::Error) -> Self {
        match error.reason {
            afterword_kit::Reason::WorkspaceUnavailable => refusal(error.message),
            _ => Self::Failed(error),
        }
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        refusal(error.to_string())
    }
}

fn refusal(why: impl Into<String>) -> Stop {
    Stop::Told(Box::new(Outcome::Refused(why.into())))
}

async fn told(handled: impl Future<Output = Handled>) -> Result<Outcome> {
    handled.await.or_else(|stop| match stop {
        Stop::Told(outcome) => Ok(*outcome),
        Stop::Failed(error) => Err(error),
    })
}

impl Toolbox<'_> {
    fn result_room(&self) -> usize {
        MAX_RESULT_BYTES.min(self.asker.model.options.window_bytes() / WINDOW_SHARE)
    }

    /// Asks the user about the running call, if its policy is to ask or it `must_ask`.
    async fn permit(&self, question: Approval, must_ask: bool) -> Handled<()> {
        match self.setting.scope.workspace.policy(&self.call.name) {
            ToolPolicy::Deny => return Err(Stop::Told(Box::new(Outcome::NotAllowed))),
            ToolPolicy::Allow if !must_ask => return Ok(()),
            ToolPolicy::Allow | ToolPolicy::Ask => {}
        }
        // No standing approval stands in for a question that has to be asked.
        let grants = if must_ask { Vec::new() } else { question.grants };
        let (call_id, tool, arguments) =
            (self.call.call_id.clone(), self.call.name.clone(), self.call.arguments.clone());
        let decision = self
            .setting
            .owner
            .seek_permission(Approval { call_id, tool, arguments, grants, ..question })
            .await?;
        decision.refusal().await?.map_or(Ok(()), |why| Err(refusal(why)))
    }

    async fn permit_file(&self, place: &Place, diff: String) -> Handled<()> {
        let question = Approval {
            summary: place.path().display().to_string(),
            diff,
            grants: vec![self.call.name.clone()],
            ..Approval::default()
        };
        self.permit(question, may_hold_secrets(place.path())).await
    }
}

/// Writes what `compose` makes of a file's bytes, which it gets with whether the model has read them.
async fn change_file(
    toolbox: &Toolbox<'_>,
    path: String,
    compose: impl FnOnce(Option<(&[u8], bool)>) -> Result<Vec<u8>, Error> + Send + 'static,
) -> Handled {
    let desk = toolbox.setting.desk().await?;
    let place = desk.work(move |desk| desk.folder.locate(&path)).await??;
    if place.is_in_git() {
        return Err(refusal("nothing in .git is written this way; use git itself"));
    }
    let planned = place.clone();
    let plan = desk.work(move |desk| {
        let (old, is_read) = current(desk, &planned)?;
        let new = compose(old.as_ref().map(|old| (&*old.data, is_read)))?;
        Ok::<_, Error>((text::diff(old.as_ref().map_or(&[], |old| &old.data), &new), old, new))
    });
    let (diff, old, new) = match plan.await? {
        // Why an edit fails shows what is in the file.
        Err(why) if may_hold_secrets(place.path()) => {
            return toolbox.permit_file(&place, String::new()).await.and(Err(why.into()));
        }
        plan => plan?,
    };
    if new.len() as u64 > Bounds::FILE_BYTES {
        return Err(refusal(format!(
            "a file that is written this way has {} bytes at most",
            Bounds::FILE_BYTES
        )));
    }
    toolbox.permit_file(&place, diff.clone()).await?;

    let name = place.path().display();
    let result = match &old {
        None => format!("Created {name}."),
        Some(old) if old.data == new => format!("{name} already has that text."),
        Some(_) if may_hold_secrets(place.path()) => format!("Changed {name}."),
        Some(_) => format!("Changed {name}:\n{}", abridge(diff.trim_end(), RESULT_DIFF_BYTES)),
    };
    let (turnstile, call_id) = (desk.turnstile().await, toolbox.call.call_id.clone());
    let write = desk.work(move |desk| {
        desk.settle(&turnstile)?;
        // The user may have taken a while to answer.
        if desk.folder.get(place.path(), Bounds::FILE_BYTES)? != old {
            return Err(changed_since());
        }
        let writes = desk.folder.writes_for(&place, old.as_ref(), new);
        desk.checkpoints(|checkpoints| {
            checkpoints.write(
                &desk.folder,
                desk.call(&call_id),
                &desk.reader,
                old.as_ref(),
                &writes,
            )
        })
    });
    write.await??;
    Ok(Outcome::Done(result))
}

/// A file that may be changed, and whether the model has read it.
fn current(desk: &Desk, place: &Place) -> Result<(Option<Entry>, bool), Error> {
    let Some(entry) = desk.folder.get(place.path(), Bounds::FILE_BYTES)? else {
        return Ok((None, false));
    };
    if !entry.is_file() {
        return Err(Error::Refused("that is a folder".to_owned()));
    } else if entry.mode & 0o222 == 0 {
        return Err(Error::Refused("that file is read-only".to_owned()));
    }
    match desk
        .checkpoints(|checkpoints| checkpoints.is_as_read(&desk.reader, place.path(), &entry))?
    {
        Some(false) => Err(changed_since()),
        read => Ok((Some(entry), read.is_some())),
    }
}

fn changed_since() -> Error {
    Error::Refused("that file has changed since you read it; read it again".to_owned())
}
