#!/bin/bash
# Pipelines, substitutions, traps and job control.
set -m -o pipefail
yes | head -n 2 | tr y n
echo "${PIPESTATUS[*]}"
diff <(seq 3) <(seq 4)
trap 'echo trapped' USR1
(kill -USR1 $$)
{
    sleep 60 &
    kill -STOP %%
    until [[ $(jobs -s) ]]; do sleep 0.05; done
    bg >/dev/null
    kill %%
    wait $!
    echo "job ended with $?"
} 2>/dev/null
coproc cat
echo echoed >&"${COPROC[1]}"
read -r line <&"${COPROC[0]}"
echo "$line $(cat <<<here)"
# Whether bash reports the end of this job depends on timing.
exec 2>/dev/null
kill "$COPROC_PID"
exit 7
