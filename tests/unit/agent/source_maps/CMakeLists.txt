brazier_test(source_maps source_maps)
