#!/usr/bin/env bash
# Installs the named peers and linters into .tools/, at pinned versions. One that is already there
# at that version is left alone. Versions are pinned here and in the files beside this script.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
tools=$(cd "$here/../../.." && pwd)/.tools

need() {
  if ! command -v "$1" >/dev/null; then
    echo "$0: $1 is not on PATH: $2" >&2
    exit 1
  fi
}

# from_conda NAME PACKAGE VERSION
from_conda() {
  compgen -G "$tools/$1/conda-meta/$2-$3-*.json" >/dev/null && return
  need micromamba "it installs $2"
  echo "Installing $2 $3"
  rm -rf "${tools:?}/$1"
  micromamba create --yes --quiet --prefix "$tools/$1" --channel conda-forge "$2=$3"
}

# pinned NAME PIN COMMAND... runs the command to fill .tools/NAME, unless it has done so for PIN.
pinned() {
  local dir=$tools/$1 pin=$2
  if [[ -f $dir/pin ]]; then
    [[ $(<"$dir/pin") == "$pin" ]] && return
    rm -rf "$dir"
  fi
  echo "Installing $1"
  mkdir -p "$dir"
  "${@:3}" "$dir"
  echo "$pin" >"$dir/pin"
}

from_maven() {
  need mvn "it installs Kafka's jars"
  mvn --batch-mode --quiet --file "$here/pom.xml" dependency:copy-dependencies \
    -DoutputDirectory="$1/libs"
}

# from_pom NAME DIR installs the jars that NAME/pom.xml lists.
from_pom() {
  need mvn "it installs $1"
  mvn --batch-mode --quiet --file "$here/$1/pom.xml" dependency:copy-dependencies \
    -DoutputDirectory="$2/libs"
}

from_apps() {
  need mvn "it installs Kafka Streams, MirrorMaker and ZooKeeper"
  mvn --batch-mode --quiet --file "$here/apps/pom.xml" dependency:copy-dependencies \
    -DoutputDirectory="$1/libs"
}

# from_debian PACKAGE DIR unpacks the system's own version, so it needs no root and starts no service.
from_debian() {
  need apt-get "it downloads $1"
  (cd "$2" && apt-get -qq download "$1" && dpkg-deb --extract ./*.deb . && rm ./*.deb)
}

# system_program NAME [PACKAGE] needs a program on PATH, or else installs Debian's package where it can.
system_program() {
  local package=${2:-$1}
  if ! command -v "$1" >/dev/null && command -v apt-get >/dev/null && [[ $(id -u) == 0 ]]; then
    echo "Installing $package"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$package"
    return
  fi
  need "$1" "install it with apt-get install $package"
}

# from_pip PIP_ARGUMENT DIR
from_pip() {
  need python3 "it installs $1"
  python3 -m venv "$2"
  "$2/bin/pip" install --quiet --disable-pip-version-check "$1"
}

# from_npm FOLDER DIR installs what the folder's package-lock.json lists.
from_npm() {
  need npm "it installs $(basename "$2")'s packages"
  cp "$1/package.json" "$1/package-lock.json" "$2"
  (cd "$2" && npm ci --silent --ignore-scripts)
}

# from_go PACKAGE@VERSION DIR
from_go() {
  GOBIN=$2 CGO_ENABLED=0 go install "$1"
}

# npm_package PACKAGE@VERSION DIR installs a package that has no dependencies.
npm_package() {
  need npm "it installs $1"
  npm install --silent --ignore-scripts --no-save --prefix "$2" "$1"
}

# apicurio_from_maven VERSION DIR
apicurio_from_maven() {
  need mvn "it installs Apicurio"
  mvn --batch-mode --quiet --file "$here/pom.xml" dependency:copy \
    -Dartifact="io.apicurio:apicurio-registry-app:$1:tar.gz:all" -DoutputDirectory="$2"
  tar -xzf "$2"/*.tar.gz -C "$2"
  rm "$2"/*.tar.gz
  mv "$2"/*-runner.jar "$2/registry.jar"
}

for name in "$@"; do
  case $name in
    golangci-lint) from_conda "$name" golangci-lint 2.12.2 ;;
    shellcheck) from_conda "$name" shellcheck 0.11.0 ;;
    promtool) pinned "$name" debian from_debian prometheus ;;
    minio) from_conda "$name" minio-server 2025.01.20.14.49.07 ;;
    ruff) pinned "$name" 0.17.8 from_pip ruff==0.17.8 ;;
    python) pinned "$name" "$(cksum <"$here/requirements.txt")" from_pip "--requirement=$here/requirements.txt" ;;
    lakehouse) pinned "$name" "$(cksum <"$here/lakehouse.txt")" from_pip "--requirement=$here/lakehouse.txt" ;;
    node) pinned "$name" "$(cksum <"$here/package-lock.json")" from_npm "$here" ;;
    azurite) pinned "$name" "$(cksum <"$here/azurite/package-lock.json")" from_npm "$here/azurite" ;;
    openid) pinned "$name" "$(cksum <"$here/openid/package-lock.json")" from_npm "$here/openid" ;;
    fake-gcs) pinned "$name" 1.56.1 from_go github.com/fsouza/fake-gcs-server@v1.56.1 ;;
    kafka)
      need java "Kafka needs Java 17 or later"
      pinned "$name" "$(cksum <"$here/pom.xml")" from_maven
      ;;
    strimzi | spark | iceberg | tiering | avro | debezium) pinned "$name" "$(cksum <"$here/$name/pom.xml")" from_pom "$name" ;;
    apicurio) pinned "$name" 2.3.1.Final apicurio_from_maven 2.3.1.Final ;;
    serializers) pinned "$name" "$(cksum <"$here/serializers.txt")" from_pip "--requirement=$here/serializers.txt" ;;
    apps) pinned "$name" "$(cksum <"$here/apps/pom.xml")" from_apps ;;
    playwright)
      system_program chromium
      pinned "$name" 1.64.1 npm_package playwright-core@1.64.1
      ;;
    postgres) compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || system_program initdb postgresql ;;
    trino) from_conda "$name" trino-server 434 ;;
    burrow) pinned "$name" debian from_debian burrow ;;
    kcat) need kcat "install it with apt-get install kcat, or brew install kcat" ;;
    *)
      echo "$0: unknown peer $name" >&2
      exit 2
      ;;
  esac
done
