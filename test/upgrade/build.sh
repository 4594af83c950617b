#!/usr/bin/env bash
# Builds each commit in releases.txt as .tools/releases/<commit>/tarn, unless that is there.
set -euo pipefail
cd "$(dirname "$0")/../.."

while read -r commit _; do
  [[ -z $commit || $commit == '#'* ]] && continue
  dir=$PWD/.tools/releases/$commit
  [[ -x $dir/tarn ]] && continue
  if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
    echo "$0: the released commit $commit is not in this copy of the repository." >&2
    echo "It needs a clone with history: in a shallow one, run 'git fetch --unshallow'." >&2
    exit 1
  fi
  echo "Building the release $commit"
  rm -rf "$dir"
  mkdir -p "$dir/source"
  git archive "$commit" | tar -x -C "$dir/source"
  CGO_ENABLED=0 go build -C "$dir/source" -buildvcs=false -o "$dir/tarn.new" ./cmd/tarn
  mv "$dir/tarn.new" "$dir/tarn"
  rm -rf "$dir/source"
done <test/upgrade/releases.txt
