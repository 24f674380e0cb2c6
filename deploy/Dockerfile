# From the repository's root: docker build --file deploy/Dockerfile --target afterword .

# One with Rust and a C compiler, and one with a glibc that is no older.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin afterword --bin scripted-model \
    && install -D --target-directory /out/afterword/usr/local/bin target/release/afterword \
    && install -D --target-directory /out/afterword/etc/ssl/certs --mode 644 /etc/ssl/certs/ca-certificates.crt \
    && install -D --target-directory /out target/release/scripted-model \
    && mkdir /out/data \
    && rm -r target

FROM ${RUNTIME_IMAGE} AS scripted-model
COPY --from=build /out/scripted-model /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["scripted-model", "0.0.0.0:8080"]

FROM ${RUNTIME_IMAGE} AS afterword
COPY --from=build /out/afterword /
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
ENV AFTERWORD_DATA_DIR=/data \
    HF_HOME=/data/huggingface \
    AFTERWORD_LISTEN=0.0.0.0:7433 \
    AFTERWORD_METRICS_LISTEN=0.0.0.0:9433
VOLUME /data
EXPOSE 7433
HEALTHCHECK --interval=5s --timeout=5s --start-period=60s CMD ["afterword", "health"]
ENTRYPOINT ["afterword"]
CMD ["serve"]
