brazier_test(requests capture)
