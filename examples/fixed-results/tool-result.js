async function toolResult(name, args, run) {
  const gateway = process.env.CACHEEVAL_GATEWAY;
  if (gateway) {
    const body = JSON.stringify({ name, arguments: args });
    const answer = await fetch(`${gateway}/cacheeval/result`, { method: "POST", body });
    if (answer.status === 200) return answer.text();
    if (answer.status !== 204) throw new Error(await answer.text());
  }
  return run();
}
