#!/usr/bin/env bash
# Builds the release files: `deploy/release.sh FOLDER OS/ARCH...`. It needs Go, git, GNU tar, sha256sum and, for Linux,
# dpkg-deb. VERSION is by default the commit's tag, or else its time and hash. One commit and one Go give the same bytes.
set -euo pipefail
fail() {
	echo "release: $*" >&2
	exit 1
}
(($# >= 2)) || fail "give a folder and platforms, as in: $0 dist linux/amd64"
mkdir -p "$1"
out=$(cd "$1" && pwd)
shift
cd "$(dirname "${BASH_SOURCE[0]}")/.."
umask 022

if [[ -z ${VERSION:-} ]]; then
	VERSION=$(git describe --tags --exact-match --match 'v[0-9]*' 2>/dev/null ||
		TZ=UTC git log -1 --abbrev=12 --date=format-local:%Y%m%d%H%M%S --format=v0.0.0-%cd-%h)
	git diff --quiet HEAD || VERSION+=+dirty
fi
[[ $VERSION =~ ^v[0-9][0-9A-Za-z.+-]*$ ]] || fail "VERSION is \"$VERSION\": write one such as v1.2.0 or v1.2.0-rc.1"
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
export SOURCE_DATE_EPOCH CGO_ENABLED=0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/files"

# The licences of what is linked in ask that their texts go with the binary.
licences() {
	printf '==== Go\n\n'
	cat "$(go env GOROOT)/LICENSE"
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/inferrail | LC_ALL=C sort -u |
		while read -r module dir; do
			printf '\n==== %s\n\n' "$module"
			find "$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) | LC_ALL=C sort |
				while read -r file; do cat "$file"; done
		done
}

# deb FOLDER packs what an archive holds.
deb() {
	local root=$work/deb-$GOARCH version=${VERSION#v}
	local doc=$root/usr/share/doc/inferrail
	version=${version//-/'~'} # sorts a pre-release before its release
	mkdir -p "$root/DEBIAN" "$root/usr/bin" "$doc"
	cp -R "$1"/* "$doc"
	mv "$doc/inferrail" "$root/usr/bin"
	mv "$doc/LICENSE" "$doc/copyright"
	install -D -m 644 deploy/debian/inferrail.yaml "$root/etc/inferrail/inferrail.yaml"
	install -D -m 644 deploy/debian/inferrail.service "$root/lib/systemd/system/inferrail.service"
	install -D -m 644 deploy/debian/sysusers.conf "$root/usr/lib/sysusers.d/inferrail.conf"
	install -m 755 deploy/debian/{postinst,prerm} "$root/DEBIAN"
	echo /etc/inferrail/inferrail.yaml >"$root/DEBIAN/conffiles"
	sed "s/@VERSION@/$version/; s/@ARCH@/$GOARCH/; s/@SIZE@/$(du -sk --apparent-size "$root" | cut -f 1)/" deploy/debian/control >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$work/files/inferrail_${VERSION#v}_$GOARCH.deb" >/dev/null
}

for platform; do
	export GOOS=${platform%/*} GOARCH=${platform#*/}
	name=inferrail_${VERSION#v}_${GOOS}_$GOARCH
	echo "building $name" >&2
	go build -trimpath -buildvcs=false -ldflags "-s -w -X github.com/inferrail/inferrail/internal/cli.release=$VERSION" \
		-o "$work/$name/inferrail" ./cmd/inferrail
	git ls-files -z README.md LICENSE docs 'deploy/*.yaml' deploy/prometheus deploy/grafana deploy/helm |
		tar --null --files-from - --create | tar --extract --no-same-permissions --directory "$work/$name"
	licences >"$work/$name/THIRD_PARTY_LICENSES"
	tar --sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 --numeric-owner --directory "$work" --create "$name" |
		gzip -n >"$work/files/$name.tar.gz"
	[[ $GOOS != linux ]] || deb "$work/$name"
done

cd "$work/files"
sha256sum inferrail_* >SHA256SUMS
mv ./* "$out"
cat "$out/SHA256SUMS"
