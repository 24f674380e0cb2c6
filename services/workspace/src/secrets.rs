//! Which files are not read or changed without asking, by their names. Pure.

use std::path::Path;

const FOLDERS: [&str; 6] = [".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker"];
const FILES: [&str; 18] = [
    ".mcp.json",
    "mcp.json",
    ".envrc",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    ".htpasswd",
    "credentials",
    "credentials.json",
    "credentials.toml",
    "secrets.json",
    "secrets.yaml",
    "secrets.yml",
    "id_rsa",
    "id_ecdsa",
    "id_ed25519",
];
const EXTENSIONS: [&str; 8] = ["env", "pem", "key", "p12", "pfx", "jks", "tfvars", "tfstate"];
/// After `.env.`, these mark a file that is meant to be shared.
const SAMPLES: [&str; 4] = ["example", "sample", "template", "dist"];

pub fn may_hold_secrets(path: &Path) -> bool {
    let path = path.to_string_lossy().to_ascii_lowercase();
    let name = path.rsplit('/').next().unwrap_or_default();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    FILES.contains(&name)
        || EXTENSIONS.contains(&extension)
        || name.starts_with(".env.") && !SAMPLES.contains(&extension)
        || path.split('/').any(|part| FOLDERS.contains(&part))
        // A remote's address may have a token in it.
        || name == "config" && path.split('/').any(|part| part == ".git")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_told_from_their_samples() {
        let holds = |path: &&str| may_hold_secrets(Path::new(path));
        assert!(
            [".env", "api/.ENV.local", "prod.env", "tls/site.key", ".ssh/config", ".git/config"]
                .iter()
                .all(holds)
        );
        assert!(
            ![".env.example", "src/env.rs", "id_rsa.pub", "key", "config", ".env/bin/python"]
                .iter()
                .any(holds)
        );
    }
}
