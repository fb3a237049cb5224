brazier_test(v8 v8)
