FROM python:{{ python }}-slim
WORKDIR /app
COPY requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt && useradd --uid 10001 --create-home raysst
COPY raysst raysst
COPY model model
RUN chmod -R a+rX .
USER 10001
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000, timeout=5); c.request('GET', '/health'); assert c.getresponse().status == 200"]
ENTRYPOINT ["python", "-m", "raysst", "serve", "model", "--host", "0.0.0.0"]
