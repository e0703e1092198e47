FROM python:3.14-slim
RUN --mount=target=/source pip install --no-cache-dir /source \
    && useradd --uid 10001 --create-home stream-hoi \
    && install --directory --owner stream-hoi /data /cache
USER stream-hoi
ENV STREAM_HOI_CACHE=/cache HF_HOME=/cache/hub
VOLUME /data /cache
EXPOSE 8051 50051
ENTRYPOINT ["stream-hoi", "serve", "--host", "0.0.0.0", "--data", "/data"]
