module leak

go 1.15
