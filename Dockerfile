# A published port is beyond loopback, so the server needs a configuration with
# authentication, readable by user 65532:
#
#   echo "authorization { token: \"$(openssl rand -hex 24)\" }" > nats.conf
#   docker build -t natsched .
#   docker run -p 4222:4222 -v natsched:/data -v "$PWD/nats.conf:/etc/natsched/nats.conf:ro" natsched
#
# The console and REST API stay on the container's loopback unless the command
# is given another --http address and a token.

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/natsched ./cmd/natsched
RUN mkdir -p /out/data /out/root/tmp && chmod 1777 /out/root/tmp

FROM scratch
# For HTTPS callbacks. Time zones are built into the binary.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# An import from a pipe is kept in /tmp while it is checked.
COPY --from=build /out/root/ /
COPY --from=build /out/natsched /usr/local/bin/
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
# Under any command the store is then /data/natsched, and with --server the index is in /data/cache.
ENV XDG_DATA_HOME=/data XDG_CACHE_HOME=/data/cache
VOLUME /data
EXPOSE 4222
ENTRYPOINT ["/usr/local/bin/natsched"]
CMD ["serve", "--listen", "0.0.0.0:4222", "--nats-config", "/etc/natsched/nats.conf"]
