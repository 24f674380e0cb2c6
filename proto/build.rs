//! Generates the Rust types with protox, so that building needs no `protoc`.

use std::{env, error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=afterword");
    let out = PathBuf::from(env::var("OUT_DIR")?);

    let public = compile("afterword/v1", true)?;
    let internal = compile("afterword/internal/v1", true)?;
    fs::write(out.join("public.binpb"), public.encode_file_descriptor_set())?;
    for (file, folder) in
        [("bare.binpb", "afterword/v1"), ("internal.binpb", "afterword/internal/v1")]
    {
        fs::write(out.join(file), compile(folder, false)?.encode_file_descriptor_set())?;
    }

    let mut files = public.file_descriptor_set();
    for file in internal.file_descriptor_set().file {
        if !files.file.iter().any(|known| known.name == file.name) {
            files.file.push(file);
        }
    }
    let mut config = prost_build::Config::new();
    config.enable_type_names().btree_map(["."]);
    tonic_prost_build::configure()
        .codec_path("crate::codec::Codec")
        .compile_fds_with_config(files, config)?;
    Ok(())
}

/// Compiles one package's folder. Comments are most of what it takes to decode the result, which a server does as it starts.
fn compile(folder: &str, with_comments: bool) -> Result<protox::Compiler, Box<dyn Error>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        files.push(entry?.path());
    }
    files.retain(|path| path.extension().is_some_and(|extension| extension == "proto"));
    files.sort();

    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_imports(true).include_source_info(with_comments).open_files(files)?;
    Ok(compiler)
}
