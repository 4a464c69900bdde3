FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH make build VERSION=$VERSION && mkdir /data

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /src/bin/runstitch /usr/local/bin/runstitch
COPY --from=build --chown=nonroot:nonroot /data /data
# Records and saved state go to /data/runstitch.
ENV XDG_DATA_HOME=/data
VOLUME /data
# The proxy, the records and push.
EXPOSE 4380 4381 4382
ENTRYPOINT ["/usr/local/bin/runstitch"]
CMD ["--help"]
