brazier_test(findings findings)
