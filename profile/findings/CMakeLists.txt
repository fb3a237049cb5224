brazier_library(findings views)
