#!/bin/sh
# A stand-in agent. It records the call and its prompt under the directory $1, then runs the most
# specific script that a test put there, else gives the stage's plainest valid answer.
set -eu
SCRIPTS=$1
PROMPT=$SCRIPTS/prompts/$ASSIZE_AGENT
export SCRIPTS PROMPT
echo "$ASSIZE_AGENT $ASSIZE_LEVEL" >>"$SCRIPTS/calls"
cat >"$PROMPT"

for name in "$ASSIZE_AGENT" "$ASSIZE_STAGE" any; do
    for script in "$SCRIPTS/$name@$ASSIZE_LEVEL.sh" "$SCRIPTS/$name.sh"; do
        # A script that does not exit goes on to the plain answer.
        if [ -f "$script" ]; then
            # shellcheck source=/dev/null
            . "$script"
            break 2
        fi
    done
done

case $ASSIZE_STAGE in
briefer) echo '{"focus": ["a change"], "dynamic": []}' ;;
auditor)
    echo 'fp_eliminated: []'
    echo 'issues:'
    sed -n 's/^{"from":\("[^"]*"\).*/  - {from: [\1], classification: A}/p' "$PROMPT"
    ;;
*) echo 'issues: []' ;;
esac
