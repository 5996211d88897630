// Signs Alice up at the gateway and logs her in. She places two orders, and pays for one.

import { credentials, Metadata, status, type ServiceError } from "@grpc/grpc-js";

import { OrderServiceClient, type PlaceOrderResponse } from "../gen/shop/v1/orders.js";
import { RegisterRequest, UserServiceClient, type LoginResponse } from "../gen/weft/user/v1/user.js";

const gateway = process.env.SHOP_GATEWAY ?? "127.0.0.1:8080";
const users = new UserServiceClient(gateway, credentials.createInsecure());
const orders = new OrderServiceClient(gateway, credentials.createInsecure());

/** grpc-js takes callbacks. */
function reply<T>(call: (done: (error: ServiceError | null, response: T) => void) => void): Promise<T> {
  return new Promise((resolve, reject) => {
    call((error, response) => (error ? reject(error) : resolve(response)));
  });
}

/** Signs the user up if they are new, and gives the headers that carry their login. */
async function logIn(username: string, password: string): Promise<Metadata> {
  try {
    await reply((done) => users.register(RegisterRequest.create({ username, password }), done));
  } catch (error) {
    if ((error as ServiceError).code !== status.ALREADY_EXISTS) throw error;
  }
  const { token } = await reply<LoginResponse>((done) => users.login({ username, password }, done));
  const login = new Metadata();
  login.set("authorization", `Bearer ${token}`);
  return login;
}

async function placeOrder(item: string, login: Metadata): Promise<string> {
  const { order } = await reply<PlaceOrderResponse>((done) => orders.placeOrder({ item }, login, done));
  if (!order) throw new Error("the reply has no order");
  return order.id;
}

const alice = await logIn("alice", "time for tea");
console.log("Alice signs up, and logs in");

const teapot = await placeOrder("teapot", alice);
await reply((done) => orders.payOrder({ id: teapot }, alice, done));
console.log(`Alice orders a teapot, and pays: order ${teapot}`);

const kettle = await placeOrder("kettle", alice);
console.log(`Alice orders a kettle, and does not pay: order ${kettle}`);

users.close();
orders.close();
