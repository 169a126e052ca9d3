# The image of every bundled controller, and of the populator's Pods.
FROM node:24-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY scripts/build.js scripts/entry-points.js scripts/
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:24-slim
# The populator converts disk images with qemu-img, and decompresses with xz.
RUN apt-get update && apt-get install -y --no-install-recommends qemu-utils xz-utils \
  && rm -rf /var/lib/apt/lists/*
WORKDIR /app
COPY LICENSE package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
# The heap may take three quarters of the memory limit. A small young generation saves up to 100 MB.
ENV NODE_OPTIONS="--max-old-space-size-percentage=75 --max-semi-space-size=8"
USER 1000
# Collect garbage when the heap has grown by half, not fourfold. NODE_OPTIONS refuses this flag.
ENTRYPOINT ["node", "--heap-growing-percent=50", "/app/dist/cli/main.js"]
