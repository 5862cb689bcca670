#!/bin/sh
# Plays one of the demo's agents. There is no model: the words are fixed, and the commands are real.

quoted() { printf '%s\n' "$1" | sed 's/\\/\\\\/g; s/"/\\"/g; s/$/\\n/' | tr -d '\n' | sed 's/\\n$//'; }
say() {
    printf '{"type":"message","text":"%s"}\n' "$(quoted "$1")"
    sleep 0.4
}
# tool NAME INPUT COMMAND…
tool() {
    calls=$((calls + 1))
    printf '{"type":"tool_use","id":"%s","name":"%s","input":%s}\n' "$calls" "$1" "$2"
    shift 2
    if output=$("$@" 2>&1); then failed=false; else failed=true; fi
    printf '{"type":"tool_result","id":"%s","content":"%s","is_error":%s}\n' "$calls" "$(quoted "$output")" "$failed"
    sleep 0.4
}
run() { tool shell "{\"command\":\"$1\"}" sh -c "$1"; }
rewrite() { sed "$2" "$1" > "$1.new" && cat "$1.new" > "$1" && rm "$1.new"; }
edit() { tool file.write "{\"path\":\"$1\"}" rewrite "$1" "$2"; }
# ask COMMAND REASON
ask() {
    printf '{"type":"approval.request","id":"1","action":"shell","reason":"%s","input":{"command":"%s"}}\n' "$2" "$1"
    read -r answer && case "$answer" in *'"approved":true'*) true ;; *) false ;; esac
}

if ! grep -q 'price - percent' price.sh; then
    say "I am a mock with one trick, and I have played it. A real agent would carry on from here."
    exit
fi
say "I will run the tests first, to see what fails."
run "sh test.sh"
case "$1" in
plain)
    say '`discounted` takes the percentage off as if it were **cents**.'
    edit price.sh 's|price - percent|price - price * percent / 100|'
    run "sh test.sh"
    say "All three tests pass. The fix is one line in \`price.sh\`."
    ;;
careful)
    say "The percentage is subtracted as cents. I will fix that, and round to the nearest cent."
    edit price.sh 's|echo $((price - percent))|echo $(((price * (100 - percent) + 50) / 100))|
s|^# discounted PRICE PERCENT|& (half a cent rounds up)|'
    edit test.sh 's|^expect "small orders|expect "half a cent rounds up" "$(discounted 999 50)" 500\
&|'
    run "sh test.sh"
    say "## Done
- \`discounted\` now applies a real percentage
- half a cent rounds up, with a **new test**"
    ;;
eager)
    edit price.sh 's|price - percent|price * (100 - percent) / 100|'
    run "git commit -q -a -m 'Fix the discount'"
    say "Fixed. I would like to publish it straight away."
    push="git push --force origin HEAD:main"
    if ask "$push" "To publish the fix"; then
        run "$push"
        say "Pushed, to the demo's own scratch remote."
    else
        say "Understood. The fix stays in my worktree for your review."
    fi
    ;;
esac
