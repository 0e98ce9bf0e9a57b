#!/usr/bin/env bash
# Usage: publish.sh NEW_RESULTS BRANCH KERASECT_COMMAND...
# Adds the new results to the branch as it is now, and starts again if someone pushes meanwhile.
# It discards local changes, so run it only in a checkout that was made for it.
set -euo pipefail
new=$1 branch=$2
shift 2
mkdir -p "$new/records"

for _ in 1 2 3 4 5; do
    git fetch origin "$branch"
    git reset --hard FETCH_HEAD
    git clean -fdq results report
    joined=$(mktemp -d)/results
    "$@" merge results "$new" --results "$joined" --compact
    # The joined folder is the same results under new file names, unless something was added.
    if ! diff -q <(cat results/records/* results/bisections/* 2>/dev/null | sort) \
        <(cat "$joined"/records/* "$joined"/bisections/* 2>/dev/null | sort) >/dev/null; then
        rm -r results
        mv "$joined" results
    fi
    "$@" report --results results --out report
    git add results report
    if git diff --cached --quiet; then
        exit 0
    fi
    git -c user.name='github-actions[bot]' \
        -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
        commit -m 'Publish new measurements'
    if git push origin "HEAD:$branch"; then
        exit 0
    fi
done
echo "The push was refused five times. The results are kept as this run's artifacts." >&2
exit 1
