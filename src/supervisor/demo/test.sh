#!/bin/sh
. ./price.sh

failures=0
expect() {
    if [ "$2" = "$3" ]; then
        echo "ok    $1"
    else
        echo "FAIL  $1: expected $3, got $2"
        failures=$((failures + 1))
    fi
}

expect "no discount" "$(discounted 2000 0)" 2000
expect "a quarter off" "$(discounted 2000 25)" 1500
expect "small orders pay shipping" "$(with_shipping 2000)" 2499
exit "$failures"
