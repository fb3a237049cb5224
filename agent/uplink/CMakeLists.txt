brazier_library(uplink http otlp proto symbols)
