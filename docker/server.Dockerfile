FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY proto proto
COPY client-rs client-rs
COPY server server
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo install --locked --path server --root /installed

FROM debian:bookworm-slim
COPY --from=build /installed/bin/deltawire /usr/local/bin/deltawire
# Both images have this user id, as they share the files under /data.
RUN useradd --uid 1000 --create-home deltawire && install -d -o deltawire -g deltawire /data
USER deltawire
WORKDIR /data
VOLUME /data
EXPOSE 15002 4040
HEALTHCHECK --interval=10s --timeout=10s --start-period=10s \
    CMD ["deltawire", "sql", "--remote", "sc://127.0.0.1:15002", "-e", "SELECT 1"]
# Whoever reaches these ports may do anything, so publish them on loopback only.
CMD ["deltawire", "serve", "--listen", "0.0.0.0:15002", "--warehouse", "/data/warehouse", "--allow-unauthenticated"]
