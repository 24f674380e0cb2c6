//! A turn's children. Each is a session of one turn, which is created in its parent's commit.

use afterword_kit::{Error, Reason, Result, SessionId, blob};
use afterword_proto::{
    internal::v1::{Blob, Child, LaunchPolicy, Parent, event_record::Kind as Event},
    v1::{Approval, Part},
};

use super::{Change, approval::is_open, state::preview_of};
use crate::{
    run::{Manner, Turn},
    session::Session,
};

const MAX_CHILDREN: usize = 32;

/// That of the child of a call in a session's instance, so that a call's message is enough to find it.
pub(crate) fn child_id(instance_id: &str, call_id: &str) -> Result<SessionId> {
    SessionId::parse(&format!(
        "task-{:.24}",
        blob::id(format!("{instance_id}\0{call_id}").as_bytes())
    ))
}

impl Change {
    /// Gives an open call its child, unless an earlier attempt has.
    pub(crate) fn delegate(&mut self, call_id: String, task: String) -> Result<Child> {
        let Session { id, head, policy, source, .. } = &self.state.session;
        let turn = self
            .state
            .turn()
            .filter(|turn| turn.open_call_ids.contains(&call_id) && policy.parent.is_none());
        let turn = turn.ok_or_else(|| Error::invalid("call_id", "cannot delegate"))?;
        if let Some(child) = turn.children.iter().find(|child| child.call_id == call_id) {
            return Ok(child.clone());
        } else if turn.children.len() >= MAX_CHILDREN {
            return Err(Error::new(
                Reason::QueueFull,
                format!("one turn can delegate {MAX_CHILDREN} tasks at most"),
            ));
        }

        let parent = Parent {
            session_id: id.into(),
            instance_id: head.instance_id.clone(),
            run_id: turn.life.id.to_string(),
        };
        let (policy, prompt) =
            (LaunchPolicy { parent: Some(parent), ..policy.clone() }, vec![Part::text(task)]);
        let tool_set = policy.tool_set.clone().filter(|sha256| !sha256.is_empty());
        let session_id = child_id(&head.instance_id, &call_id)?;
        let new = Session::new(session_id.clone(), preview_of(&prompt), policy, self.now);
        let mut change = Self::create(Session { source: source.clone(), ..new }, self.now);
        change.commit.blobs.extend(tool_set.map(|sha256| Blob { sha256, data: Vec::new() }));
        let manner = Manner {
            automatic: true,
            schedule_id: turn.manner.schedule_id.clone(),
            ..Manner::default()
        };
        let task = Turn::new(change.new_life(), prompt, manner);
        let child = Child {
            call_id,
            session_id: session_id.into(),
            run_id: change.queue(task).into(),
            usage: None,
        };

        self.child = Some(Box::new(change));
        self.state.turn_mut().into_iter().for_each(|turn| turn.children.push(child.clone()));
        self.checkpoint();
        Ok(child)
    }

    /// Takes in how a child's turn stands: what it has used, and all of its approvals.
    pub(crate) fn follow_child(&mut self, child: &Child, approvals: Vec<Approval>) {
        let session_id = self.state.session_id().to_string();
        let Some(turn) = self.state.turn_mut() else { return };
        let mut has_changed = false;
        if let Some(known) =
            turn.children.iter_mut().find(|known| known.call_id == child.call_id && *known != child)
        {
            (known.usage, has_changed) = (child.usage, true);
            turn.note_progress();
        }
        let mut events = Vec::new();
        for approval in approvals {
            let (run_id, child_session_id) = (turn.life.id.to_string(), child.session_id.clone());
            let approval =
                Approval { run_id, session_id: session_id.clone(), child_session_id, ..approval };
            match turn.relayed.iter().position(|shown| shown.approval_id == approval.approval_id) {
                None if is_open(&approval) => {
                    turn.relayed.push(approval.clone());
                    events.push(Event::ApprovalRequested(approval));
                }
                Some(place) if !is_open(&approval) => {
                    turn.relayed.remove(place);
                    events.push(Event::ApprovalResolved(approval));
                }
                None | Some(_) => {}
            }
        }
        if has_changed || !events.is_empty() {
            events.into_iter().for_each(|event| self.emit(event));
            self.checkpoint();
        }
    }
}
