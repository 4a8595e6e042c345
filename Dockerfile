# The image is for the builder's own platform. On Arm, such as a Mac, add `--platform linux/amd64` for x86-64 nodes.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --workspace --release --locked

FROM debian:12-slim
# The plugin is here for the chart's uninstall hook.
COPY --from=build /src/target/release/nodepool-webhook /src/target/release/kubectl-nodepool /usr/local/bin/
COPY LICENSE /
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/nodepool-webhook"]
