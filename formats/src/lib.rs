//! Other programs' files. Files go in and values come out; nothing here knows a server.

#[cfg(test)]
mod fuzz;
pub mod history;
pub mod mcp;
pub mod openai_messages;
pub mod skill_folder;
pub mod text_file;
