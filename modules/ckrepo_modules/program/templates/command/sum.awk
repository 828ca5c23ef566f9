BEGIN {
    for (i = 1; i <= n; i++) sum += i
    printf "sum %.0f\n", sum
}
