check: grep -q 42 answer
prompt: Write the answer.
steps:
- expect: the answer is 42
  run: cat notes.txt
- run: seq 400
- run: echo 42 > answer
- say: Done.
