//! Generates the Rust types with protox, so that building needs no `protoc`.

use std::{env, error::Error, fs, path::PathBuf};

use prost_build::{Service, ServiceGenerator};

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
    let half = |is_server: bool| {
        let builder = tonic_prost_build::configure().codec_path("crate::codec::Codec");
        builder.build_server(is_server).build_client(!is_server).service_generator()
    };
    let services = Services { clients: half(false), servers: half(true) };
    config
        .enable_type_names()
        .btree_map(["."])
        .bytes([".afterword.internal.v1.ShowMessagesResponse"])
        .service_generator(Box::new(services))
        .compile_fds(files)?;
    Ok(())
}

/// tonic's clients and servers, but that a server's page of messages is an `EncodedPage`.
struct Services {
    clients: Box<dyn ServiceGenerator>,
    servers: Box<dyn ServiceGenerator>,
}

impl ServiceGenerator for Services {
    fn generate(&mut self, mut service: Service, code: &mut String) {
        self.clients.generate(service.clone(), code);
        for method in &mut service.methods {
            if method.output_proto_type == ".afterword.v1.ListMessagesResponse" {
                method.output_type = "crate::EncodedPage".to_owned();
            }
        }
        self.servers.generate(service, code);
    }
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
