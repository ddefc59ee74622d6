module laterq

go 1.24
