FROM mambaorg/micromamba:2 AS s3
RUN micromamba install -y -n base -c conda-forge minio-server && micromamba clean -ya
RUN mkdir /home/$MAMBA_USER/data
WORKDIR /home/$MAMBA_USER

FROM python:3.14-slim AS source
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
ENV PIP_CONSTRAINT=/source/constraints.txt
COPY backend backend
COPY tui tui
COPY dags dags

FROM source AS jump
RUN apt-get update && apt-get install -y --no-install-recommends openssh-server \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
    && pip install --no-cache-dir . && ln -s /usr/local /opt/dueout \
    && groupadd dueout-operators && useradd -m -p '*' -G dueout-operators console \
    && mkdir -p /run/sshd /etc/ssh/host
COPY deploy/sshd.conf /etc/ssh/sshd_config.d/dueout.conf

FROM source AS airflow
RUN pip install --no-cache-dir ".[all]" \
    && useradd -m -u 1001 airflow && install -d -o airflow /opt/airflow /opt/airflow/logs \
    && dueout templates /opt/airflow/dags
USER airflow
ENV AIRFLOW_HOME=/opt/airflow
WORKDIR /home/airflow

FROM source AS backend
RUN pip install --no-cache-dir ".[postgres,s3]" \
    && useradd -m -u 1000 dueout && install -d -o dueout /var/lib/dueout /etc/dueout/key /etc/dueout/trust
USER dueout
ENV DUEOUT_HOME=/var/lib/dueout
WORKDIR /home/dueout
CMD ["dueout", "serve"]
