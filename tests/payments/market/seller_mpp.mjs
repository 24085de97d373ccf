// The official MPP middleware, settling through the test's facilitator. Run it in the tools' folder.
import { readFileSync } from 'node:fs'
import { createServer } from 'node:https'
import { Hono } from 'hono'
import { Mppx, evm } from 'mppx/hono'

const given = JSON.parse(process.argv.at(-1))
const mppx = Mppx.create({
  realm: 'mpp.test',
  secretKey: given.gas_key,
  methods: [
    evm.charge({
      currency: given.usdc,
      chainId: 84532,
      decimals: 6,
      authorization: { name: 'USDC', version: '2' },
      recipient: given.payee,
      x402: { facilitator: given.facilitator },
    }),
  ],
})
const charge = mppx.charge({ amount: '0.01', description: 'A "quoted", naïve — item' })
const app = new Hono().get('/paid/:item', charge, (c) => c.json({ bought: c.req.param('item') }))
const pem = readFileSync(given.pem)

createServer({ key: pem, cert: pem }, async ({ headers, url }, outgoing) => {
  const response = await app.fetch(new Request(`https://${headers.host}${url}`, { headers }))
  outgoing.writeHead(response.status, Object.fromEntries(response.headers))
  outgoing.end(await response.text())
}).listen({ fd: given.fd })
