#!/bin/sh
# Prices for the shop. All amounts are in cents.

# discounted PRICE PERCENT
discounted() {
    price=$1
    percent=$2
    echo $((price - percent))
}

# with_shipping TOTAL
with_shipping() {
    total=$1
    if [ "$total" -ge 5000 ]; then
        echo "$total"
    else
        echo $((total + 499))
    fi
}
