// Calls to the server. A failure is an Error whose message can be shown as it is.

export async function call(name, request = {}) {
  const isFile = request instanceof Blob;
  let response;
  try {
    response = await fetch(`api/${name}`, {
      method: "POST",
      headers: { "Content-Type": isFile ? "application/octet-stream" : "application/json" },
      body: isFile ? request : JSON.stringify(request),
    });
  } catch {
    throw new Error("Cannot reach the server. Start ncg ui again on the same port, then retry.");
  }
  const reply = await response.json();
  if (!response.ok) throw Object.assign(new Error(reply.error), { status: response.status });
  return reply;
}
