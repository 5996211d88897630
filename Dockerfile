# docker build --tag weft:0.1.0 .

# Both stages are the same Debian release, so the binary meets the glibc that it was linked with.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package weft-mesh --bin weft && strip -o /weft target/release/weft

FROM debian:bookworm-slim AS root
RUN apt-get update && apt-get install --yes --no-install-recommends busybox ca-certificates git openssh-client
COPY scripts/image-root /image-root
COPY --from=build /weft /weft
RUN /image-root /weft /image

FROM scratch
COPY --from=root /image /
ENV PATH=/usr/bin HOME=/var/lib/weft
USER 65532:65532
WORKDIR /var/lib/weft
EXPOSE 8080 7400 7401
ENTRYPOINT ["weft"]
CMD ["up"]
