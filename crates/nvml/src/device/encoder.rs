//! Sessions of the video encoder, and of frame buffer capture (FBC).

use crate::prelude::*;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    /// # Video encoding and capture
    ///
    /// Rates are in frames a second, sizes in pixels, and capacity in percent. A GPU that has no
    /// encoder has no sessions, or calls these [unsupported](Error::is_unsupported).
    ///
    /// ```
    /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
    /// println!("{} sessions", gpu.encoder_stats()?.session_count);
    /// for session in gpu.encoder_sessions()? {
    ///     println!("{}: {} at {} fps", session.pid, session.codec, session.average_fps);
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    unsafe impl Device {
        /// How much of the encoder is still free for `codec`.
        fn encoder_capacity(&self, codec: EncoderType) -> Percent
            = get nvmlDeviceGetEncoderCapacity(self, codec);
        /// The encoder's sessions, summed up.
        fn encoder_stats(&self) -> SessionStats = triple nvmlDeviceGetEncoderStats(self);
        /// Each of the encoder's sessions.
        fn encoder_sessions(&self) -> Vec<EncoderSession> = list nvmlDeviceGetEncoderSessions(self);
        /// The capture sessions, summed up.
        fn fbc_stats(&self) -> SessionStats = get nvmlDeviceGetFBCStats(self);
        /// Each capture session.
        #[doc(alias = "fbc_sessions_info")]
        fn fbc_sessions(&self) -> Vec<FbcSession> = list nvmlDeviceGetFBCSessions(self);
    }
}

records! {
    /// A summary of encoder or capture sessions.
    pub struct SessionStats from [count, fps, latency]: [u32; 3] {
        /// How many there are.
        session_count: u32 = count,
        /// Their recent frames a second.
        average_fps: u32 = fps,
        /// The recent time for a frame.
        average_latency: Duration = micros(latency),
    }

    /// The size of a picture, in pixels.
    #[derive(Copy, Eq, Hash)]
    pub struct Resolution from (width, height): (u32, u32) {
        /// Across.
        width: u32 = width,
        /// Down.
        height: u32 = height,
    }

    /// A stream that is being encoded.
    pub struct EncoderSession from raw: nvmlEncoderSessionInfo_t {
        /// The session's own id.
        session_id: u32 = raw.sessionId,
        /// The process that owns it.
        pid: u32 = raw.pid,
        /// The id of the vGPU that owns it, on a vGPU host.
        vgpu_instance: Option<u32> = (raw.vgpuInstance != 0).then_some(raw.vgpuInstance),
        /// Its codec.
        codec: EncoderType = raw.codecType,
        /// The size of its frames.
        resolution: Resolution = (raw.hResolution, raw.vResolution),
        /// Its recent frames a second.
        average_fps: u32 = raw.averageFps,
        /// Its recent time for a frame.
        average_latency: Duration = micros(raw.averageLatency),
    }

    /// A display that is being captured. Its last three figures are zero until the first frame.
    pub struct FbcSession from raw: nvmlFBCSessionInfo_t {
        /// The session's own id.
        session_id: u32 = raw.sessionId,
        /// The process that owns it.
        pid: u32 = raw.pid,
        /// The id of the vGPU that owns it, on a vGPU host.
        vgpu_instance: Option<u32> = (raw.vgpuInstance != 0).then_some(raw.vgpuInstance),
        /// Which display.
        display_ordinal: u32 = raw.displayOrdinal,
        /// Where the frames go.
        session_type: FbcSessionType = raw.sessionType,
        /// How it captures.
        flags: FbcFlags = raw.sessionFlags,
        /// The largest frame that it can capture.
        max_resolution: Resolution = (raw.hMaxResolution, raw.vMaxResolution),
        /// The size that it was last asked for.
        resolution: Resolution = (raw.hResolution, raw.vResolution),
        /// Its recent frames a second.
        average_fps: u32 = raw.averageFPS,
        /// Its recent time for a frame.
        average_latency: Duration = micros(raw.averageLatency),
    }
}

from_raw! {
    |raw: nvmlFBCStats_t| -> SessionStats {
        Self::from_raw([raw.sessionsCount, raw.averageFPS, raw.averageLatency])
    }
}

flags! {
    /// How a session captures.
    pub struct FbcFlags: u32 {
        /// It maps what changed between frames.
        DIFFMAP = NVML_NVFBC_SESSION_FLAG_DIFFMAP_ENABLED;
        /// It maps what kind of content is where.
        CLASSIFICATION_MAP = NVML_NVFBC_SESSION_FLAG_CLASSIFICATIONMAP_ENABLED;
        /// It does not wait for a frame.
        NO_WAIT = NVML_NVFBC_SESSION_FLAG_CAPTURE_WITH_WAIT_NO_WAIT;
        /// It waits for a frame without end.
        WAIT_INFINITE = NVML_NVFBC_SESSION_FLAG_CAPTURE_WITH_WAIT_INFINITE;
        /// It waits for a frame for a while.
        WAIT_TIMEOUT = NVML_NVFBC_SESSION_FLAG_CAPTURE_WITH_WAIT_TIMEOUT;
    }
}

enums! {
    /// A video codec.
    pub enum EncoderType: nvmlEncoderType_t {
        H264 = NVML_ENCODER_QUERY_H264 "H.264",
        Hevc = NVML_ENCODER_QUERY_HEVC "HEVC",
        Av1 = NVML_ENCODER_QUERY_AV1 "AV1",
        Unknown = NVML_ENCODER_QUERY_UNKNOWN "unknown",
    }

    /// Where captured frames go.
    pub enum FbcSessionType: nvmlFBCSessionType_t {
        Unknown = NVML_FBC_SESSION_TYPE_UNKNOWN "unknown",
        ToSystem = NVML_FBC_SESSION_TYPE_TOSYS "host memory",
        Cuda = NVML_FBC_SESSION_TYPE_CUDA "CUDA",
        Video = NVML_FBC_SESSION_TYPE_VID "video memory",
        HardwareEncoder = NVML_FBC_SESSION_TYPE_HWENC "the encoder",
    }
}
