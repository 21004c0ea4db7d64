from benchmarks.loops.timing import main

main()
