from uda.cli import main

main()
