from raysst.cli import main

main()
