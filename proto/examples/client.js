// A client in JavaScript, made from the proto file alone.
//
//   npm install @grpc/grpc-js @grpc/proto-loader
//   node proto/examples/client.js IMAGE CONCEPT [ADDRESS]
const { readFileSync } = require("node:fs");
const { promisify } = require("node:util");
const grpc = require("@grpc/grpc-js");
const { loadSync } = require("@grpc/proto-loader");

const [file, concept, address = "localhost:50051"] = process.argv.slice(2);
const { ncg } = grpc.loadPackageDefinition(loadSync(`${__dirname}/../ncg/v1/ncg.proto`, { defaults: true }));
const client = new ncg.v1.Classifier(address, grpc.credentials.createInsecure());
const call = (method, request) => promisify(client[method]).call(client, request);

async function main() {
  const image = readFileSync(file);
  const first = await call("Predict", { image });
  console.log("alone:", first.labels[0].name);

  const facts = { [concept]: 1 };
  const again = await call("Intervene", { handle: first.handle, do: facts }).catch((error) => {
    if (error.code !== grpc.status.NOT_FOUND) throw error;
    return call("Intervene", { image, do: facts });
  });
  console.log(`given ${concept}:`, again.labels[0].name);
}

main().catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
