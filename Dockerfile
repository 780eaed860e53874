# One image for every command: `serve` is the gateway, and `sim` a simulated engine.
# The compiler runs natively and cross-compiles, so a build for several platforms needs no emulator.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
ARG TARGETARCH
ARG VERSION=devel
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/inferrail/inferrail/internal/cli.release=$VERSION" -o /inferrail ./cmd/inferrail

FROM scratch
ARG VERSION=devel
LABEL org.opencontainers.image.title=inferrail org.opencontainers.image.version=$VERSION org.opencontainers.image.licenses=MIT
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /inferrail /inferrail
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 8080 9090
ENTRYPOINT ["/inferrail"]
CMD ["--help"]
