//! The file tools.

use super::*;

#[tokio::test]
async fn a_range_says_where_to_go_on() {
    let bench = Bench::new("seq 10 > n").await;
    let result = bench
        .turn([Reply::call("read_file", &json!({"path": "n", "offset": "3", "limit": 2}))])
        .await;
    assert_eq!(result.text, "3\n4\n[Lines 3 to 4 of 10. Go on with offset 5.]");
    assert_eq!(bench.turn([read(".")]).await.text, "A folder with 1 entries:\nn");
}

#[tokio::test]
async fn an_image_is_read_as_one() {
    let bench = Bench::new("").await;
    fs::write(bench.root.join("a.png"), PNG).unwrap();
    bench.turn([read("a.png")]).await;
    assert_eq!(bench.chat.blob(&afterword_kit::blob::id(PNG)).await.unwrap(), PNG);
}

#[tokio::test]
async fn an_edit_keeps_line_ends_mode_and_link() {
    let bench = Bench::new("printf 'a\\r\\nb\\r\\n' > real; chmod 751 real; ln -s real link").await;
    let result = bench.turn([edit("link", "a\nb", "a\nc")]).await;
    assert!(
        result.text.starts_with("Changed real:\n@@") && result.text.contains("\n+c"),
        "{result:?}"
    );
    assert_eq!(bench.tree()["./real"], (0o100_751, b"a\r\nc\r\n".to_vec()));
    assert_eq!(bench.sh("ls -A; readlink link"), "link\nreal\nreal\n");
}

#[tokio::test]
async fn a_file_that_changed_since_it_was_read_is_not_written_even_after_a_restart() {
    let mut bench = Bench::new("echo one > a").await;
    assert_fails(&bench.turn([write("a", "unread")]).await, "read it before");
    bench.turn([read("a")]).await;
    bench.sh("echo two >> a");
    bench.restart().await;
    assert_fails(&bench.turn([edit("a", "one", "1")]).await, "changed since you read it");
    bench.turn([read("a"), edit("a", "one", "1"), edit("a", "two", "2")]).await;
    assert_eq!(bench.text("a"), "1\n2\n");
}

#[tokio::test]
async fn no_path_leads_out_or_into_git() {
    let bench = Bench::new(&format!(
        "echo beside > ../note; ln -s .. up; ln -s .git/hooks hooks; mkfifo pipe; {COMMIT}"
    ))
    .await;
    let before = bench.tree_without_pipe();
    let note = bench.root.with_file_name("note");
    for path in ["../note", "up/note", note.to_str().unwrap()] {
        assert_fails(&bench.turn([read(path)]).await, "out of the workspace");
        assert_fails(&bench.turn([edit(path, "beside", "x")]).await, "out of the workspace");
    }
    for path in [".git/hooks/pre-commit", "hooks/pre-commit", "sub/.GIT/config"] {
        assert_fails(&bench.turn([write(path, "x")]).await, ".git");
    }
    assert_fails(&bench.turn([read("pipe")]).await, "not a regular file");
    assert_eq!((bench.tree_without_pipe(), bench.text("../note")), (before, "beside\n".into()));
}

impl Bench {
    fn tree_without_pipe(&self) -> String {
        self.sh("find . -type f | sort | xargs cksum")
    }
}

#[tokio::test]
async fn a_search_leaves_out_what_is_ignored_and_what_may_be_secret() {
    let bench = Bench::new("mkdir src out; echo out > .gitignore; echo Needle | tee src/b.py out/c.rs > .env; printf 'Needle\\r\\n' > src/a.rs; ln -s .env link.rs").await;
    for (arguments, found) in [
        (json!({"pattern": "ne+dle"}), "src/a.rs:1:Needle\nsrc/b.py:1:Needle\n"),
        (json!({"pattern": "^Needle$", "glob": "*.rs"}), "src/a.rs:1:Needle\n"),
        (json!({"glob": "src/"}), "src/a.rs\nsrc/b.py\n"),
        (json!({"pattern": "NEEDLE"}), "Nothing matches."),
    ] {
        assert_eq!(bench.turn([Reply::call("search_files", &arguments)]).await.text, found);
    }
    assert_fails(
        &bench.turn([Reply::call("search_files", &json!({"pattern": "("}))]).await,
        "`pattern` cannot be read",
    );
}
