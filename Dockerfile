# One image for every command: `serve` is the gateway, and `sim` a simulated engine.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
RUN CGO_ENABLED=0 go build -trimpath -o /inferrail ./cmd/inferrail

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /inferrail /inferrail
USER 65532:65532
EXPOSE 8080 9090
ENTRYPOINT ["/inferrail"]
CMD ["--help"]
