name: sample
old: good
new: bad
versions:
  good: "{python} -S {root}/agent.py {prompt}"
  bad: {like: good, env: {FAULT: timestamp}}
