from cacheeval.cli import main

main()
