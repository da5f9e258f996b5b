# Serves an ONNX export on port 8080. From the checkout's root:
#   docker build -f packaging/Dockerfile -t detext-serve .
#   docker run -p 127.0.0.1:8080:8080 -v "$PWD/runs/onnx:/model:ro" detext-serve
# Further flags of `detext serve` go after the image's name. To ask for a key, add -e DETEXT_API_KEY.
FROM python:3.12-slim AS build
WORKDIR /source
COPY detext detext
COPY packaging/serve packaging/serve
RUN python -m venv --without-pip /opt/detext \
    && python -m pip --python /opt/detext/bin/python install --no-cache-dir ./packaging/serve

FROM python:3.12-slim
RUN useradd --create-home --uid 10001 detext
COPY --from=build /opt/detext /opt/detext
ENV PATH=/opt/detext/bin:$PATH
# By number, so that Kubernetes can tell that it is not root.
USER 10001
EXPOSE 8080
# The image has no curl. The empty ProxyHandler keeps the check from going through a proxy.
HEALTHCHECK --start-period=30s --timeout=5s \
    CMD ["python", "-c", "from urllib.request import *; build_opener(ProxyHandler({})).open('http://127.0.0.1:8080/health')"]
ENTRYPOINT ["detext", "serve", "--model_dir=/model", "--host=0.0.0.0", "--port=8080"]
